"""The words of column names and event types, as alternatives of a regular expression.

Letters are lower case. Accents are optional, since column_names removes them from both sides.
"""

# ruff: noqa: RUF001

USER_NOUNS = (
    "user|usr|customer|reviewer|visitor|member|client|shopper|buyer|listener|reader|player|viewer|"
    "subscriber|person|rater|cust|consumer|household|student|learner|patron|borrower|critic|"
    "purchaser|kunden?|(?:be)?nutzer|käufer|mitglied|utilisateur|acheteur|usuario|cliente|"
    "comprador|utilizador|utente|gebruiker|klant|kund|användare|bruger|bruker|asiakas|käyttäjä|"
    "użytkownika?|klienta?|uživatel|zákazník|kullanıcı|kullanici|müşteri|pengguna|pelanggan|"
    "kháchhàng|пользовател[ья]|клиента?|покупател[ья]|користувача?|用户|用戶|客户|客戶|顾客|会员|"
    "會員|买家|ユーザー?|顧客|会員|사용자|고객|회원|유저|(?:ال)?مستخدم|(?:ال)?عميل"
)
# These often describe the context of an interaction, so they rank after the other nouns.
WEAK_USER_NOUNS = "account|profile|actor|guest|employee|anonymous|distinct|cookie"
SESSION_NOUNS = "session|visit|playlist|sitzung|sesión|sessão|sessione|сесси[яи]|会话|セッション"
BASKET_NOUNS = (
    "order|invoice|transaction|receipt|basket|cart|txn|bestell(?:ung)?|"
    "auftrags?|rechnungs?|beleg|warenkorb|commande|facture|panier|pedido|factura|fatura|"
    "ordine|fattura|scontrino|bestelling|zamówieni[ea]|sipariş|заказа?|чека?|订单|訂單|注文|伝票|주문"
)
WEAK_BASKET_NOUNS = "bill|ticket|trans|bon"  # only as part of an id's name
ITEM_NOUNS = (
    "item|movie|film|product|book|song|game|anime|article|video|recipe|business|joke|prod|venue|"
    "restaurant|hotel|listing|artikel|produkt|produktu|buch|produit|livre|"
    "producto|artículo|película|libro|canción|produto|artigo|filme|livro|prodotto|articolo|vare|"
    "tuote|towar|zboží|ürün|produk|barang|sảnphẩm|товара?|продукта?|фильма?|книг[аи]|商品|产品|"
    "產品|物品|电影|電影|图书|歌曲|製品|アイテム|映画|상품|제품|아이템|영화|(?:ال)?منتج"
)
WEAK_ITEM_NOUNS = (
    "content|news|app|place|course|post|page|material|document|doc|paper|poi|job|offer|repo|"
    "resource|asset|object|variant|episode|podcast|story|dish|goods|beer|wine"
)
MEDIA_NOUNS = "track|album|artist|show"
ID_WORDS = (
    "id|no|num|number|nr|code|cd|key|hash|uuid|guid|idx|index|ref|reference|identifier|nummer|"
    "kennung|numéro|identifiant|código|cod|codice|kod|kodu|kode|mã|код|номер|ид|идентификатор|"
    "编号|編號|编码|代码|号|番号|コード|번호|코드|아이디|رقم|معرف"
)
NAME_WORDS = "name|title|nom|nombre|nome|naam|nazwa|adı|название|наименование|имя|名称|名|명"
RATING_WORDS = (
    "ratings?|stars?|bewertung|sterne|calificación|valoración|puntuación|estrellas|avaliação|"
    "classificação|estrelas|valutazione|punteggio|stelle|étoiles|évaluation|beoordeling|"
    "waardering|sterren|betyg|ocena|hodnocení|оценка|рейтинг|评分|評分|打分|評価|評点|평점|별점|"
    "(?:ال)?تقييم"
)
WEAK_RATING_WORDS = "rate|rated|not[ae]|vot[oi]|puan|grade|mark|r"  # ratings only on a small scale
QUANTITY_WORDS = (
    "quantity|qty|menge|anzahl|stückzahl|quantité|qté|cantidad|unidades|quantidade|qtde?|quantità|"
    "aantal|antal|ilość|množství|miktar|adet|jumlah|sốlượng|количество|колво|数量|數量|個数|次数|"
    "수량|(?:ال)?كمية"
)
DATE_WORDS = (
    "date|datum|zeit(?:punkt|stempel)?|horodatage|fecha|data|tijd|czas|tarih|tanggal|ngày|дата|"
    "время|时间戳?|時間|日期|日時|日付|날짜|일시|(?:ال)?تاريخ"
)
DATE_PART_WORDS = {
    "year": "year|yr|yyyy|jahr|année|año|anno|jaar|год|年",
    "month": "month|mon|monat|mois|mes|mese|maand|месяц|月",
    "day": "day|dayofmonth|tag|jour|día|giorno|dag|день|日",
    "hour": "hour|stunde",
    "minute": "minute",
    "second": "second|sekunde",
}
# A word that makes a name describe a user, an item or an aggregate instead of an interaction.
ATTRIBUTE_QUALIFIERS = (
    "n|nb|num|number|total|avg|average|mean|median|max|min|sum|count|is|has|per|of|by|new|last|"
    "first|prev|previous|next|parent|related|referr(?:er|ing)|predicted|imdb|stock|inventory|"
    "credit|age|seller|vendor|store|shipping|delivery|returned|refunded|available"
)
ATTRIBUTE_WORDS = (
    "year|month|week|weekday|hour|age|zip|postcode|postal|price|cost|total|tax|discount|rank|"
    "position|size|country|region|state|city|gender|sex|colou?r|brand|status|device|browser|"
    "platform|channel|currency|language|phone|store|shop|category|genre|duration|latitude|"
    "longitude|comment|text|review|note|agent"
)
ATTRIBUTE_DATE_WORDS = "birth|dob|born|signup|regist|join|releas|publi|launch|expir|since|premier"
EVENT_TYPES = (
    "(?:page|detail|product|item)?view|pv|click|impression|(?:addto|removefrom|add)?(?:cart|basket)|"
    "buy|bought|purchase|order|checkout|transaction|fav|favou?rite|(?:dis|un)?like|star|read|play|"
    "watch|listen|skip|share|follow|comment|rate|rating|review|search|download|install|bookmark|"
    "wish(?:list)?|save|open|visit|collect|browse|return|subscribe|add|remove"
)
